// The entry point of the bundle that runs in a pod. It is `outrigger forward` without the other
// commands.
import { Command } from 'commander';
import { messageOf } from '../../../api/errors.ts';
import { oneLine } from '../../../api/values/text.ts';
import { VERSION } from '../../../core/version.ts';
import { withForwardOptions } from './flags.ts';
import { forward } from './forward.ts';

try {
  await withForwardOptions(new Command('forwarder').version(VERSION)).action(forward).parseAsync();
} catch (error) {
  console.error(`forwarder: ${oneLine(messageOf(error))}`);
  process.exitCode = 1;
}
