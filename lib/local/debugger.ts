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
 * Resumes every worker thread that is at a breakpoint. Such a thread cannot be ended, and stays there
 * even after its debugger has gone, so it would keep the stack from ever stopping.
 */
export function resumeWorkers(): void {
  const session = new inspector.Session();
  session.connect();
  session.on('NodeWorker.attachedToWorker', ({ params: { sessionId } }) => {
    for (const [id, method] of ['Debugger.enable', 'Debugger.resume', 'Debugger.disable'].entries()) {
      session.post('NodeWorker.sendMessageToWorker', { sessionId, message: JSON.stringify({ id, method }) });
    }
  });
  session.post('NodeWorker.enable', { waitForDebuggerOnStart: false });
}
