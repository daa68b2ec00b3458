// Events from Amazon EventBridge. An event is only a hint of which objects to reconcile, and never
// reaches `reconcile`, which reads the live state. So it may be repeated, late or out of order.

/** An event, as EventBridge delivers it. */
export interface AwsEvent {
  source: string;
  'detail-type': string;
  /** Its fields depend on the source. */
  // biome-ignore lint/suspicious/noExplicitAny: an author reads nested fields here without a schema for each service.
  detail: Record<string, any>;
  id?: string;
  account?: string;
  region?: string;
  time?: string;
  resources?: string[];
}

/**
 * An EventBridge rule, and the objects that its events concern. `Reconciled` is the type of the
 * object that is reconciled.
 * @example
 * { pattern: { source: ['aws.ecr'] }, matches: (event, { spec }) => event.detail['repository-name'] === spec.repository }
 */
export interface AwsEventRule<Reconciled> {
  /** An event pattern, spelled as in EventBridge's JSON: `detail-type`, not `detailType`. */
  pattern: Record<string, unknown>;
  /** The name of an event bus in the deployment's account and region. @default 'default' */
  eventBus?: string;
  /**
   * Whether the event concerns this object. It is asked about every object, in every cluster, so it
   * must be quick and do no I/O. If it throws, the object is reconciled.
   * @default every object is reconciled
   */
  matches?(event: AwsEvent, object: Reconciled): boolean;
}
