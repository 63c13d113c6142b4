// The fields of protos/ that the pages read, as protobuf's JSON has them: a
// field with its default value is absent, and a 64-bit integer is a string.

type Count = string | undefined;

interface Version {
  model: string;
  number: string;
  ref: string;
  digest: string;
  createTime: string;
  expireTime?: string;
  purgeTime?: string;
  blobCount: Count;
  fileCount: Count;
  size: Count;
  author?: string;
  message?: string;
}

interface Tag {
  name: string;
  version: string;
}

interface TagMove {
  fromVersion: Count;
  toVersion: Count;
  time: string;
  expired?: boolean;
  author?: string;
  message?: string;
}

interface Protection {
  target: string;
  tag: string;
  movers?: string[];
  requireFinite?: boolean;
}

interface Details {
  version: Version;
  tags?: string[];
  annotations?: {
    parents?: {ref: string; state: string}[];
    notes?: Record<string, string>;
  };
}

interface Overview {
  version: Version;
  metadata?: Record<string, string>;
  sets?: {name: string; format?: string; blobCount: Count}[];
  graphs?: {set: string; blob: string}[];
  card?: string;
  cardSize: Count;
}

interface BlobSpec {
  name: string;
  dtype?: string;
  shape?: string[];
  size: Count;
  typeName?: string;
}

interface FileInfo {
  path: string;
  size: Count;
  format?: string;
  notice?: string;
}

interface Group {
  prefix: string;
  count: Count;
  size: Count;
  dtypes?: string[];
}

interface HeatMap {
  rows: number;
  columns: number;
  cells: (number | 'NaN')[];
}

interface Preview {
  spec: BlobSpec;
  stats?: {
    finiteCount: Count;
    nanCount: Count;
    infCount: Count;
    min?: number;
    max?: number;
    mean?: number;
  };
  standardDeviation?: number;
  zeroCount: Count;
  histogram?: string[];
  heatMap?: HeatMap;
}

interface GraphNode {
  name?: string;
  opType?: string;
  sources?: string[];
  weights?: string[];
  inputs?: string[];
}

interface BlobDiff {
  change: string;
  before?: BlobSpec;
  after?: BlobSpec;
  magnitude?: {relative?: number; nonfiniteCount: Count};
}

interface FileDiff {
  change: string;
  path: string;
}

interface Usage {
  namespace: string;
  modelCount: Count;
  versionCount: Count;
  logicalSize: Count;
  storedSize: Count;
  quotaSize: Count;
}

interface StoreStats {
  id?: string;
  format?: number;
  versionCount: Count;
  logicalSize: Count;
  storedSize: Count;
  dedupSavedSize: Count;
  compressionSavedSize: Count;
  deltaSavedSize: Count;
  uncompressedVersionCount: Count;
  damagedChunkCount: Count;
  collectionHeld?: string;
  nearQuotaCount: Count;
  diskSize: Count;
  diskFreeSize: Count;
  diskReserveSize: Count;
  openUploadCount: Count;
  scrubTime?: string;
  backupTime?: string;
}

interface CacheStats {
  device: string;
  budgetSize: Count;
  usedSize: Count;
  pinnedSize: Count;
  hitCount: Count;
  missCount: Count;
}

interface Paged {
  nextPageToken?: string;
}

// By the name of the method.
interface Responses {
  Browse: Paged & {entries?: {group?: Group; blob?: BlobSpec; file?: FileInfo}[]};
  Diff: {blobs?: BlobDiff[]; files?: FileDiff[]; next: Count};
  FindVersions: Paged & {versions?: {version: Version; tags?: string[]}[]};
  GetDetails: Details;
  GetOverview: Overview;
  GetStats: {serverVersion: string; store?: StoreStats; caches?: CacheStats[]};
  GetUsage: Paged & {namespaces?: Usage[]};
  ListModels: Paged & {newest?: Version[]};
  ListProtections: Paged & {rules?: Protection[]};
  ListTagMoves: Paged & {moves?: TagMove[]};
  ListTags: Paged & {tags?: Tag[]};
  ListVersions: Paged & {versions?: Version[]};
  OutlineGraph: {framework?: string; nodeCount: Count; nodes?: GraphNode[]};
  PreviewBlob: Preview;
  Restore: object;
  SetTag: object;
  UndoTag: object;
}

// What a view is given: the parts of "#/VIEW/REF?PARAMS".
interface Route {
  view: string;
  ref: string;
  params: URLSearchParams;
}

type Content = Node | string | false | undefined | Content[];
