// The parts of JupyterLab's objects that the extension uses.
declare namespace Lab {
  interface Signal {
    connect(slot: (sender: unknown, change: any) => unknown): void;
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
    fromJSON(notebook: object): void;
    toJSON(): { cells: Array<{ outputs?: Output[] }> };
  }
  interface Kernel {
    requestExecute(content: object, disposeOnDone?: boolean, metadata?: Record<string, unknown>): unknown;
    requestCommInfo(content: object): Promise<{ content: { comms?: object } }>;
  }
  interface Panel {
    isDisposed: boolean;
    content: { widgets: Array<{ outputArea?: { widgets: Array<{ node: HTMLElement }> } }> };
    context: { model: NotebookModel; ready: Promise<void>; path: string; save(): Promise<void> };
    sessionContext: {
      ready: Promise<void>;
      kernelChanged: Signal;
      statusChanged: Signal;
      hasNoKernel: boolean;
      restartKernel(): Promise<void>;
      session: { kernel: Kernel | null } | null;
    };
  }
  interface Application {
    commands: { addCommand(id: string, options: object): void; execute(id: string): Promise<unknown> };
    shell: { currentWidget: Panel | null };
    docRegistry: { addWidgetExtension(kind: string, extension: { createNew(panel: Panel): void }): void };
  }
}
