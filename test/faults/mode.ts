// How much of each test to run. `all.ts` sets `FAULTS_FULL`. Without it, as under `npm test`, each
// test runs a sample that the seed selects.
export const isFull = process.env.FAULTS_FULL === 'true';
export const seed = Number(process.env.FAULTS_SEED ?? 1);

/** Prints a line of results, in a full run only. */
export function report(line) {
  if (isFull) process.stdout.write(`${line}\n`);
}
