import { ownModule } from '../../deploy/own-module.ts';
import { until } from '../until.ts';
import { freePort, LOOPBACK } from './ports.ts';
import type { Processes, RunningProcess } from './processes.ts';

/** Runs `outrigger forward` for one cluster, as a child process. */
export class ForwarderProcess {
  readonly #launch: (healthAddress: string) => RunningProcess;
  readonly #cluster: string;
  #running: RunningProcess | undefined;

  constructor(
    processes: Processes,
    cluster: string,
    logFile: string,
    env: Record<string, string>,
    flags: string[] = [],
  ) {
    this.#cluster = cluster;
    const command = [ownModule('lib/cli/main'), 'forward', '--cluster', cluster, '--context', cluster, ...flags];
    this.#launch = (address) =>
      processes.start(process.execPath, [...command, '--health-address', address], logFile, env);
  }

  /** Resolves once its watches are open. */
  async start(signal?: AbortSignal): Promise<void> {
    const address = `${LOOPBACK}:${await freePort()}`;
    const running = this.#launch(address);
    this.#running = running;
    const isReady = async (): Promise<boolean> => {
      const response = await fetch(`http://${address}/readyz`, { signal: AbortSignal.timeout(5000) });
      const body = await response.text();
      if (!response.ok) throw new Error(body);
      return true;
    };
    await until(`the forwarder of ${this.#cluster}`, isReady, { signal, check: running.check });
  }

  async stop(signal?: 'SIGTERM' | 'SIGKILL'): Promise<void> {
    await this.#running?.stop(signal);
  }
}
