import type { Settings } from '../../core/settings.ts';
import { decodeText } from '../../files/decode.ts';
import { loadSettings } from '../../runtime/settings.ts';

/**
 * Reads the settings file that a user gives to a command. Unlike the file beside a function's code, it may
 * have been saved as UTF-16.
 *
 * @param path The default is the value of `OUTRIGGER_SETTINGS`.
 */
export function readSettingsFile(path?: string): Settings {
  return loadSettings(path, decodeText);
}
