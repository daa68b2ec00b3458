import { InvalidArgumentError } from 'commander';

export function httpsUrl(text: string): string {
  if (URL.parse(text)?.protocol !== 'https:') throw new InvalidArgumentError('Write it like https://host:port.');
  return text.trim();
}

export function imageName(text: string): string {
  if (!/^\w[\w./:@[\]-]*$/.test(text) || text.includes('://'))
    throw new InvalidArgumentError('Write it like team/outrigger-forwarder:1.0.');
  return text;
}
