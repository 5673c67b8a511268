import { getErrorMessage, sendRequest } from "./api.js";
import { initDownloads } from "./downloads.js";
import { initFileInput } from "./file_input.js";
import { initGallery } from "./gallery.js";
import { initInspector } from "./inspector.js";
import { showNotification } from "./notifications.js";
import { initOutputOptions } from "./output_options.js";
import { initPersistence } from "./persistence.js";
import { initRemoval } from "./removal.js";
import { initScheduler } from "./scheduler.js";
import { state } from "./state.js";
import { initTargets } from "./targets.js";
import { initWorkspace } from "./workspace.js";

initScheduler();
initGallery();
initInspector();
initDownloads();
initOutputOptions();
try {
  const options = await sendRequest("options");
  state.maxUploadBytes = options.max_upload_bytes;
  if (options.has_workspace) {
    await initTargets(options.targets, await initWorkspace());
  } else {
    await initPersistence();
    initRemoval();
    initFileInput();
    await initTargets(options.targets, []);
  }
} catch (error) {
  const action = { label: "Reload", run: () => location.reload() };
  showNotification(`The editor could not start: ${getErrorMessage(error)}.`, { isPersistent: true, action });
}
