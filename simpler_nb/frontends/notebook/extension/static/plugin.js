/** The JupyterLab plugin. It leaves alone any notebook that does not mention simpler_nb. */
import { tellCellOrder } from "./cell_order.js";
import { keepLastPictures } from "./last_pictures.js";
import { addResetCommand, isLiveSite, runOnOpening } from "./live_site.js";

export const plugin = {
  id: "simpler-nb:notebook",
  autoStart: true,
  /** @param {Lab.Application} application */
  activate(application) {
    if (isLiveSite) addResetCommand(application);
    application.docRegistry.addWidgetExtension("Notebook", {
      createNew(panel) {
        const cells = () => [...panel.context.model.cells];
        const isOurs = () => cells().some((cell) => cell.sharedModel.getSource().includes("simpler_nb"));
        tellCellOrder(panel, isOurs);
        keepLastPictures(panel, isOurs);
        if (isLiveSite) runOnOpening(application, panel);
      },
    });
  },
};
