// The embedded stack: a whole deployment on loopback, with real control planes and the bundles that Lambda would run.
import { appendFileSync, renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import type { Reconciler } from '../api/reconciler.ts';
import { outlineOf } from '../core/outline.ts';
import { type EventMode, type Settings, settingsSchema } from '../core/settings.ts';
import type { ReconcilerModule } from '../deploy/bundle/bundle.ts';
import { ownModule } from '../deploy/own-module.ts';
import { functionsOf, type Sizing } from '../deploy/topology.ts';
import { findProgram } from '../launcher/programs.mjs';
import { Outbox } from '../queue/outbox.ts';
import type { Sqs } from '../queue/sqs.ts';
import { EmbeddedSqs } from './aws/embedded-sqs.ts';
import { LocalFunctions } from './aws/functions.ts';
import type { LocalFunction } from './aws/lambda.ts';
import { LambdaApi } from './aws/lambda-api.ts';
import { type FleetMember, type FleetOptions, startFleet } from './cluster/fleet.ts';
import { type EventDelivery, startEvents } from './events.ts';
import { Processes } from './process/processes.ts';
import { reconcileAllObjects } from './reconcile-all.ts';
import { Bundles, loadModules, type ReconcilerSet } from './reconciler-set.ts';
import { EmbeddedWebhook } from './webhook/webhook.ts';
import { envScript, openWorkspace, writeCommand } from './workspace.ts';

export interface StackOptions extends ReconcilerSet, FleetOptions, Sizing {
  /** For the `env` file and the logs. @default a temporary directory */
  directory?: string | undefined;
  /** For every cluster, or by cluster. @default 'forwarder' */
  events?: EventMode | Record<string, EventMode> | undefined;
  /** Each line that a function writes. */
  onLine?: ((line: string, functionName: string) => void) | undefined;
  /** A program of the stack has ended by itself. */
  onCrash?: ((error: Error) => void) | undefined;
}

export interface Stack extends EventDelivery, AsyncDisposable {
  settings: Settings;
  /** The hub is the first. */
  members: FleetMember[];
  modules: ReconcilerModule[];
  functions: Map<string, LocalFunction>;
  sqsServer: EmbeddedSqs;
  sqs: Sqs;
  /** Points `kubectl` and `outrigger` here. */
  env: Record<string, string>;
  /** Holds those two commands. */
  bin: string;
  /** The same as shell exports. It appears when the stack is ready, and goes when it stops. */
  envFile: string;
  logs: string;
  /**
   * Reads the reconcilers' files again, runs this program in place of the last, and wakes the objects concerned. If it
   * does not compile or the API server refuses it, this throws, and the last one runs on.
   */
  reload(program: ReconcilerSet): Promise<void>;
}

/** Resolves when the stack is ready. Whether it fails or is disposed of, nothing is left running. */
export async function startStack(options: StackOptions = {}): Promise<Stack> {
  const { signal, onWarning = () => {} } = options;
  let program: ReconcilerSet = options;
  let modules = await loadModules(program);

  await using cleanup = new AsyncDisposableStack();
  const workspace = openWorkspace(options.directory);
  const scratch = (name: string): string => join(workspace.scratch, name);
  const processes = cleanup.use(new Processes(workspace.leftovers, options.onCrash));
  const bundles = new Bundles(scratch('bundles'));
  await bundles.build(modules);
  const fleet = await startFleet(options, reconcilersOf(modules), { workspace, processes, cleanup });
  const { members, kubeconfigOf } = fleet;

  const sqsServer = cleanup.use(new EmbeddedSqs());
  await sqsServer.listen();
  const sqs = cleanup.adopt(sqsServer.connect(), ({ client }) => client.destroy());
  const webhook = cleanup.use(new EmbeddedWebhook(workspace.scratch));
  await webhook.listen(members);
  const settingsOf = (part: string): Settings =>
    settingsSchema.parse({
      ...program.settings,
      version: 1,
      name: 'outrigger',
      queueBaseUrl: sqsServer.queueBaseUrl,
      hub: members[0]?.name,
      clusters: members.map(({ name }) => ({
        ...program.placement?.[name],
        name,
        access: { kubeconfig: kubeconfigOf(part), context: name },
        events: typeof options.events === 'object' ? options.events[name] : options.events,
      })),
      reconcilers: reconcilersOf(modules).map(outlineOf),
      webhook: webhook.settings,
    });
  // Each part is told of its own credentials only.
  const envOf = (part: string): Record<string, string> => {
    writeFileSync(scratch(`${part}.json`), JSON.stringify(settingsOf(part), null, 2));
    return {
      ...sqsServer.envOf(part),
      ...webhook.env,
      OUTRIGGER_SETTINGS: scratch(`${part}.json`),
      KUBECONFIG: kubeconfigOf(part),
    };
  };
  const settings = settingsOf('admin');

  const onLine = (line: string, functionName: string): void => {
    appendFileSync(join(workspace.logs, `${functionName}.log`), `${line}\n`);
    options.onLine?.(line, functionName);
  };
  const functions = cleanup.use(new LocalFunctions(sqs, { onLine, onWarning }));
  const deployFunctions = (): Promise<void> =>
    functions.deploy(
      functionsOf(settingsOf('admin'), options).map((spec) => ({
        spec,
        bundle: bundles.fileOf(spec.name),
        env: { ...(spec.reconciler && program.environmentOf?.(spec.reconciler)), ...envOf(spec.name) },
        settings: settingsOf(spec.name),
      })),
    );
  await deployFunctions();

  const events = await startEvents({
    settings,
    members,
    webhook,
    workspace,
    processes,
    cleanup,
    envOf,
    onLine,
    signal,
  });

  const [bin, envFile] = [scratch('bin'), workspace.envFile];
  const lambdaEnv = await cleanup.use(new LambdaApi(settings.name, functions.byName)).listen();
  const env = { ...envOf('admin'), ...lambdaEnv, KUBECACHEDIR: scratch('kubectl-cache') };
  writeCommand(bin, 'kubectl', [await findProgram('kubectl')]);
  writeCommand(bin, 'outrigger', [process.execPath, ownModule('lib/cli/main')]);
  signal?.throwIfAborted();
  writeFileSync(`${envFile}.new`, envScript(env, bin));
  renameSync(`${envFile}.new`, envFile);

  const reload = async (next: ReconcilerSet): Promise<void> => {
    const loaded = await loadModules(next);
    const built = await bundles.build(loaded);
    await fleet.install(reconcilersOf(loaded)).catch(async (error: unknown) => {
      // Roles go in before CRDs, and the code that runs on needs its own back.
      await fleet.install(reconcilersOf(modules)).catch(onWarning);
      throw error;
    });
    [program, modules] = [next, loaded];
    const now = settingsOf('admin');
    await deployFunctions();
    const rewired = !isDeepStrictEqual(now.reconcilers, stack.settings.reconcilers);
    if (rewired) await events.restartEvents(now);
    envOf('admin');
    Object.assign(stack, { settings: now, modules });
    // While events were restarting, any reconciler may have missed one.
    await reconcileAllObjects(reconcilersOf(rewired ? modules : built), members, new Outbox(sqs, now.name));
  };

  const running = cleanup.move();
  const stack: Stack = {
    settings,
    members,
    ...events,
    modules,
    functions: functions.byName,
    sqsServer,
    sqs,
    env,
    bin,
    envFile,
    logs: workspace.logs,
    reload,
    [Symbol.asyncDispose]: () => running.disposeAsync(),
  };
  return stack;
}

function reconcilersOf(modules: readonly ReconcilerModule[]): Reconciler[] {
  return modules.map(({ reconciler }) => reconciler);
}
