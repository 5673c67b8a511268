"""The web editor: its page, and the endpoints that only the page calls."""

from fastapi import APIRouter

from anyratio.server.editor import page, preview_cache, routes

router = APIRouter(include_in_schema=False, lifespan=preview_cache.lifespan)
router.include_router(page.router)
router.include_router(routes.router, prefix="/editor")
