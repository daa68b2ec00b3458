/**
 * A signal that aborts on SIGINT, SIGTERM or SIGHUP, or when the launcher that started this process
 * has been killed. From this call on, those signals no longer end the process by themselves.
 */
export function interruption(): AbortSignal {
  const controller = new AbortController();
  const stop = (): void => controller.abort(new Error('Interrupted.'));
  // The listeners are never removed, because one Ctrl-C can arrive three times: from the terminal,
  // from npm and from the launcher. Without a listener, a repeat would kill us during clean-up.
  for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(signal, stop);
  // A launcher that gets SIGKILL cannot pass it on. We notice because our parent process changes.
  const launcher = process.ppid;
  if (process.env.OUTRIGGER_LAUNCHER_PID === String(launcher))
    setInterval(() => process.ppid !== launcher && stop(), 500).unref();
  return controller.signal;
}
