import { startDownloads } from "./downloads.js";
import { startGallery } from "./gallery.js";
import { startInspector } from "./inspector.js";
import { startIntake } from "./intake.js";
import { notify } from "./notices.js";
import { ask } from "./server.js";
import { startShapes } from "./shapes.js";
import { state } from "./state.js";
import { startWork } from "./work.js";

startWork();
startGallery();
startInspector();
startDownloads();
startIntake();
try {
  const options = await ask("options");
  state.maxUploadBytes = options.max_upload_bytes;
  await startShapes(options.shapes);
} catch (error) {
  notify(`The editor could not start: ${error.message}.`, { lasting: true, action: "Reload", onAction: () => location.reload() });
}
