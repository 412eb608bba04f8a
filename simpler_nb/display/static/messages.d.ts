// Generated from messages.py and debugger/requests.py by tests/js/declarations.py.
declare namespace Wire {
  interface BufferSides {
    name: string;
    steps: Array<number>;
    sides: Array<[string, string]>;
  }
  interface BuffersPane {
    title: string;
    note: string;
    buffers: Array<BufferSides>;
    reasons: Array<string>;
  }
  interface ListingPane {
    title: string;
    note: string;
    listing: Array<[string, string, boolean]>;
    rowOf: Array<number>;
  }
  interface Message {
  }
  type Moment = [task: number, arg: number, stage: string, step: number, item: number];
  interface Cut {
    axes: [number, number];
    at: Array<number>;
    window: [number, number, number, number] | null;
  }
  interface Plane {
    axes: [number, number];
    at: Array<number>;
    window: [number, number, number, number];
    cells: [number, number];
    flags: Uint8Array;
    got: Float32Array | Float64Array | BigInt64Array | BigUint64Array;
    want: Float32Array | Float64Array | BigInt64Array | BigUint64Array | null;
    writers: Int32Array | number;
    rows: Int32Array | null;
    columns: Int32Array | null;
  }
  interface TensorValue {
    summary: string;
    tone: "error" | "warning" | "note" | "good" | "plain";
    shape: Array<number>;
    wrap: number;
    golden: string;
    remark: string;
    judged: boolean;
    gaps: string;
    first: Array<number> | null;
    worst: Array<number> | null;
    planes: Array<Plane>;
  }
  interface ViewHistory {
    steps: Array<number>;
    moments: Array<Moment>;
  }
  interface ArgumentStages {
    stages: Array<[string, Moment]>;
    ahead: Moment | null;
  }
  interface TaskStages {
    args: Array<ArgumentStages>;
  }
  interface ArgumentDetail {
    tag: string;
    writes: boolean;
    name: string;
    layout: string;
    view: [number, number] | null;
    writeLabel: string;
  }
  interface TaskDetail {
    facts: Array<string>;
    kernels: Array<number>;
    inside: "pipes" | "nodes" | "";
    edges: Array<[number, number, string]>;
    consumers: Array<number>;
    scalars: Array<string>;
    args: Array<ArgumentDetail>;
  }
  interface TaskPage {
    tasks: Array<TaskDetail>;
  }
  interface EdgeDetail {
    lines: Array<string>;
    picture: string;
  }
  interface SpanColumns {
    lane: Int16Array;
    task: Int32Array;
    start: Int32Array;
    end: Int32Array;
    since: Float64Array;
    until: Float64Array;
  }
  interface RunColumns {
    names: Array<string>;
    name: Int32Array;
    kind: Uint8Array;
    ring: Uint32Array;
    local: Uint32Array;
    line: Int32Array;
    milestones: Array<Int32Array>;
    kernels: Array<[string, Int32Array]>;
    spans: SpanColumns;
    arrows: Array<[number, number]>;
  }
  interface EventChunk {
    code: Uint8Array;
    task: Int32Array;
    lane: Int16Array;
    detail: Int32Array;
    time: Float64Array;
    line: Int32Array;
    standing: Int32Array;
    orchestrator: Uint8Array;
    texts: Record<string, string>;
  }
  interface RingGauge {
    length: number;
    partial: boolean;
    start: Float64Array;
    size: Float64Array;
  }
  interface RingTimeline {
    number: number;
    slots: number;
    heapBytes: number;
    depPool: number;
    tasks: Int32Array;
    slotGauge: RingGauge;
    heapGauge: RingGauge;
    steps: Int32Array;
    tail: Int32Array;
    head: Int32Array;
    bytes: Float64Array;
    links: Int32Array;
    why: Int32Array;
    holder: Int32Array;
  }
  interface Rings {
    rings: Array<RingTimeline>;
    reasons: Array<string>;
  }
  interface SourceRow {
    number: number;
    html: string;
    lines: Array<number>;
    stops: Array<number>;
  }
  interface SourceFile {
    place: string;
    remark: string;
    rows: Array<SourceRow>;
  }
  interface SourceFiles {
    files: Array<SourceFile>;
  }
  interface Pager {
    noun: string;
    path: Array<number>;
    start: number;
    length: number;
    rounds: number;
    perPage: number;
  }
  interface Crumb {
    title: string;
    path: Array<number>;
    pager: Pager | null;
  }
  interface Picture {
    svg: string;
    legend: string;
    tasks: Int32Array;
    nodes: Int16Array;
    crumbs: Array<Crumb>;
    hidesAllocs: boolean;
  }
  interface Evidence {
    step: number;
    task: number;
    arg: number;
    finding: number;
    moment: Moment | null;
    pane: "Findings" | "Rings" | "";
  }
  interface Badge {
    kind: "fault" | "check" | "comparison";
    tone: "error" | "warning" | "note" | "good" | "plain";
    text: string;
    title: string;
    evidence: Evidence | null;
  }
  interface Banner {
    tone: "error" | "warning" | "note" | "good" | "plain";
    text: string;
  }
  interface FindingEntry {
    severity: "error" | "warning" | "note" | "good" | "plain";
    headline: string;
    extent: string;
    html: string;
    tasks: Array<number>;
    evidence: Evidence;
    hasWitness: boolean;
    inside: number;
    sites: Array<[string, number]>;
  }
  interface ComparisonEntry {
    tone: "error" | "warning" | "note" | "good" | "plain";
    status: string;
    headline: string;
    lines: Array<string>;
    mismatches: Array<[string, Evidence]>;
    more: number;
  }
  interface Verdicts {
    badges: Array<Badge>;
    banner: Banner | null;
    fault: string;
    headline: string;
    findings: Array<FindingEntry>;
    moreFindings: number;
    comparison: ComparisonEntry | null;
    limits: Array<string>;
    notes: Array<string>;
    marks: Array<[number, "fault" | "finding" | "mismatch"]>;
    opening: Evidence;
  }
  interface Scene {
    steps: number;
    measured: boolean;
    duration: number;
    lanes: Array<string>;
    pinned: boolean;
    orchestrated: boolean;
    hasValues: boolean;
    canFork: boolean;
    showsAllocs: boolean;
    refused: number;
    sentences: Array<string>;
    lines: Array<[string, string]>;
    layers: Array<Pager>;
    chunkLength: number;
    pageLength: number;
    colourStops: Array<[number, number, number]>;
    inner: ListingPane | BuffersPane | null;
    verdicts: Verdicts;
  }
  interface TimingPage {
    before: string;
    after: string;
    chain: Int32Array;
  }
  interface TimingChanges {
    html: string;
  }
  interface Breakpoint {
    kind: "task" | "kernel" | "line" | "write" | "given";
    key: Array<number>;
    label: string;
    steps: Array<number>;
  }
  interface Delivery {
    scene: Scene;
    answers: Record<string, Message>;
    live: boolean;
    depth: number;
    leftOut: string;
  }
  interface Reply {
    id: string;
    answer: Message | null;
    also: Record<string, Message>;
    error: string;
  }
  interface SavedDebugger {
    delivery: Delivery;
    witnesses: Record<string, Delivery>;
    insides: Record<string, Delivery>;
    position: number;
    selection: Record<string, number | Array<number>>;
  }
  interface Questions {
    run: [[], RunColumns];
    events: [[chunk: number], EventChunk];
    rings: [[], Rings];
    source: [[], SourceFiles];
    timing: [[], TimingPage];
    changes: [[], TimingChanges];
    graph: [[path: Array<number>, allocs: boolean], Picture];
    near: [[tasks: Array<number>, allocs: boolean], Picture];
    details: [[page: number], TaskPage];
    edge: [[pred: number, succ: number], EdgeDetail];
    stages: [[task: number], TaskStages];
    history: [[view: [number, number]], ViewHistory];
    value: [[moment: Moment], TensorValue];
    cut: [[moment: Moment, cut: Cut], Plane];
  }
  interface Commands {
    fork: [[step: number, task: number], Message];
    witness: [[step: number, finding: number], Message];
    inside: [[step: number, task: number], Message];
    back: [[], Message];
  }
}
