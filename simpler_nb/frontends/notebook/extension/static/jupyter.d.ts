// The parts of JupyterLab's objects that the extension uses.
declare namespace Lab {
  interface Signal {
    connect(slot: () => void): void;
  }
  interface Output {
    data?: Record<string, any>;
  }
  interface OutputModel {
    data: Record<string, any>;
    metadata: object;
    setData(options: { data: object; metadata: object }): void;
  }
  interface CellModel {
    id: string;
    type: string;
    sharedModel: { getSource(): string };
    outputs?: { length: number; get(index: number): OutputModel };
  }
  interface NotebookModel {
    cells: Iterable<CellModel>;
    contentChanged: Signal;
    dirty: boolean;
    getMetadata(key: string): any;
    toJSON(): { cells: Array<{ outputs?: Output[] }> };
  }
  interface Kernel {
    requestExecute(content: object, disposeOnDone?: boolean, metadata?: Record<string, unknown>): unknown;
    requestCommInfo(content: object): Promise<{ content: { comms?: object } }>;
  }
  interface Panel {
    isDisposed: boolean;
    content: { widgets: Array<{ outputArea?: { widgets: Array<{ node: HTMLElement }> } }> };
    context: { model: NotebookModel; ready: Promise<void> };
    sessionContext: {
      ready: Promise<void>;
      kernelChanged: Signal;
      statusChanged: Signal;
      hasNoKernel: boolean;
      session: { kernel: Kernel | null } | null;
    };
  }
  interface Application {
    docRegistry: { addWidgetExtension(kind: string, extension: { createNew(panel: Panel): void }): void };
  }
}
