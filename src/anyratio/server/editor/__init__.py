"""The web editor: its page, and the endpoints that only the page calls."""

from fastapi import APIRouter

from anyratio.server.cache.previews import lifespan
from anyratio.server.editor import page, routes

router = APIRouter(include_in_schema=False, lifespan=lifespan)
router.include_router(page.router)
router.include_router(routes.router, prefix="/editor")
