/** The AWS partition of a region: its name in ARNs, and the domain of its endpoints. */
export function partitionOf(region: string): { name: string; domain: string } {
  if (region.startsWith('cn-')) return { name: 'aws-cn', domain: 'amazonaws.com.cn' };
  if (region.startsWith('eusc-')) return { name: 'aws-eusc', domain: 'amazonaws.eu' };
  return { name: region.startsWith('us-gov-') ? 'aws-us-gov' : 'aws', domain: 'amazonaws.com' };
}

/** The regions that Lambda's guide and CloudFormation's schemas list as having no Function URLs, apart from GovCloud. */
const WITHOUT_FUNCTION_URLS = [
  'ap-east-2',
  'ap-south-2',
  'ap-southeast-4',
  'ap-southeast-5',
  'ap-southeast-6',
  'ap-southeast-7',
  'ca-west-1',
  'cn-northwest-1',
  'eu-central-2',
  'eu-south-2',
  'il-central-1',
  'me-central-1',
  'mx-central-1',
];

/** AWS adds regions to a feature over time, so this is grounds for a warning and not for a refusal. */
export function mayLackFunctionUrls(region: string): boolean {
  return WITHOUT_FUNCTION_URLS.includes(region);
}
