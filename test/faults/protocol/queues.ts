// A model of SQS's documented rules, on a virtual clock. The embedded SQS cannot be used here: it
// runs in real time, delivers only one message of a group at a time, and accepts any delay.
import assert from 'node:assert/strict';

const DEDUPLICATION_MS = 5 * 60_000;
const MAX_DELAY_SECONDS = 900;

/**
 * The queues that `queuesOf` describes, with their real visibility time-outs and redrive policies.
 */
export class ModelQueues {
  #now;
  #queues;
  #count = 0;

  constructor(specs, now) {
    this.#now = now;
    this.#queues = new Map(specs.map((spec) => [spec.name, { ...spec, messages: [], sentAt: new Map() }]));
  }

  /** Every message in the queue, whether it is delayed, visible or in flight. */
  messages(name) {
    return this.#queues.get(name).messages;
  }

  /** Throws where SQS would refuse the entry. */
  send(name, { MessageBody: body, MessageGroupId: group, MessageDeduplicationId: dedup, DelaySeconds }) {
    const { attributes, messages, sentAt } = this.#queues.get(name);
    const delay = DelaySeconds ?? 0;
    assert(Number.isInteger(delay) && delay >= 0 && delay <= MAX_DELAY_SECONDS, `SQS refuses a delay of ${delay} s`);
    if (attributes.FifoQueue) {
      assert(DelaySeconds === undefined, 'SQS refuses a delay on a FIFO message');
      for (const id of [group, dedup]) assert(/^[!-~]{1,128}$/.test(id ?? ''), `SQS refuses the id ${id}`);
      const id = `${group} ${dedup}`;
      if (this.#now() - (sentAt.get(id) ?? -Infinity) < DEDUPLICATION_MS) return;
      sentAt.set(id, this.#now());
    }
    const visibleAt = this.#now() + delay * 1000;
    messages.push({ id: String(++this.#count), body, request: JSON.parse(body), group, dedup, visibleAt, receives: 0 });
  }

  /** When a receive will next find something. Infinity for an empty queue. */
  nextAt(name) {
    return Math.min(...this.#groups(name).map((group) => Math.max(...group.map(({ visibleAt }) => visibleAt))));
  }

  /**
   * Receives a batch, taking all of one group before the next, and starting with the group at index
   * `first`. A message that is invisible holds back its whole group.
   */
  receive(name, limit = 10, first = 0) {
    const { attributes, redrive } = this.#queues.get(name);
    const available = this.#groups(name).filter((group) => group.every(({ visibleAt }) => visibleAt <= this.#now()));
    const taken = [...available.splice(first % (available.length || 1)), ...available].flat().slice(0, limit);
    return taken.filter((message) => {
      if (++message.receives > redrive.maxReceiveCount) {
        this.remove(name, message);
        this.messages(redrive.queue).push({ ...message, receives: 0 });
        return false;
      }
      message.visibleAt = this.#now() + attributes.VisibilityTimeout * 1000;
      return true;
    });
  }

  remove(name, message) {
    const queue = this.#queues.get(name);
    queue.messages = queue.messages.filter((each) => each !== message);
  }

  /**
   * Models a message move task. AWS does not document whether a moved message keeps its
   * deduplication id. Here it does, which is the harder case for Outrigger.
   */
  move(from, to) {
    for (const { body, group, dedup } of this.messages(from).splice(0))
      this.send(to, { MessageBody: body, MessageGroupId: group, MessageDeduplicationId: dedup });
  }

  /**
   * The messages by group. A standard queue has no order, so each message is a group of its own.
   */
  #groups(name) {
    return [...Map.groupBy(this.messages(name), ({ group, id }) => group ?? id).values()];
  }
}
