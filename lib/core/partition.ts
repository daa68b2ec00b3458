/** The AWS partition of a region: its name in ARNs, and the domain of its endpoints. */
export function partitionOf(region: string): { name: string; domain: string } {
  if (region.startsWith('cn-')) return { name: 'aws-cn', domain: 'amazonaws.com.cn' };
  if (region.startsWith('eusc-')) return { name: 'aws-eusc', domain: 'amazonaws.eu' };
  return { name: region.startsWith('us-gov-') ? 'aws-us-gov' : 'aws', domain: 'amazonaws.com' };
}
