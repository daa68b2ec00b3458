// Lets a debugger attach to the embedded stack. The functions run in worker threads, which it reaches
// through the inspector of this process.
import * as inspector from 'node:inspector';
import { LOOPBACK } from './process/ports.ts';

/** Returns the URL for a debugger, or undefined if the port is taken. */
export function openInspector(port: number): string | undefined {
  inspector.open(port, LOOPBACK);
  return inspector.url();
}

/**
 * From now on, resumes every worker thread that is at a breakpoint or reaches one. Such a thread cannot be ended, and
 * a debugger's breakpoints stay in force after it has gone, so it would keep the stack from ever stopping.
 */
export function resumeWorkers(): void {
  const session = new inspector.Session();
  const tell = (sessionId: string, method: string): void =>
    session.post('NodeWorker.sendMessageToWorker', { sessionId, message: JSON.stringify({ id: 0, method }) });
  session.connect();
  // A thread that is already at a breakpoint reports that as soon as its debugger is enabled.
  session.on('NodeWorker.attachedToWorker', ({ params }) => tell(params.sessionId, 'Debugger.enable'));
  session.on('NodeWorker.receivedMessageFromWorker', ({ params }) => {
    if (JSON.parse(params.message).method === 'Debugger.paused') tell(params.sessionId, 'Debugger.resume');
  });
  session.post('NodeWorker.enable', { waitForDebuggerOnStart: false });
}
