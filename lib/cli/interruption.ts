/** Aborts on SIGINT, SIGTERM or SIGHUP, or when the launcher that started us has been killed. */
export function interruption(): AbortSignal {
  const controller = new AbortController();
  const stop = (): void => controller.abort(new Error('Interrupted.'));
  // The listeners stay: one Ctrl-C arrives from the terminal, from npm and from the launcher.
  for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(signal, stop);
  const launcher = process.ppid;
  if (process.env.OUTRIGGER_LAUNCHER_PID === String(launcher))
    setInterval(() => process.ppid !== launcher && stop(), 500).unref();
  return controller.signal;
}
