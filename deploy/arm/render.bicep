// What the template computes, as functions, so that it can be evaluated without Azure.

@export()
type options = {
  name: string
  environment: string
  subscription: string
  resourceGroup: string
  scaleSets: string[]
  dryRun: bool
  drain: bool
  agent: bool
  joinSecret: string
  backup: bool
  backupStore: string
  backupKeySecret: string
  promote: bool
  promoteFrom: string[]
  managerCount: int
  repair: bool
  cascade: bool
  scale: bool
  flexible: bool
  blockMetadata: bool
}

func secretSetting(o options) object => o.agent && !empty(o.joinSecret) ? { 'join.secret': o.joinSecret } : {}

func ownSettings(o options) object =>
  union(
    {
      name: o.name
      'azure.subscription': o.subscription
      'azure.resource_group': o.resourceGroup
      'azure.scale_sets': o.scaleSets
      'drain.enabled': o.drain
      'service.dry_run': o.dryRun
    },
    // An older binary refuses keys that it does not know, so these are written only when they are needed.
    o.promote ? { 'managers.groups': o.promoteFrom, 'managers.count': o.managerCount } : {},
    secretSetting(o),
    o.backup ? { 'backup.store': o.backupStore, 'backup.key_secret': o.backupKeySecret } : {},
    o.backup && o.promote ? { 'recovery.auto': true } : {},
    o.repair ? { 'policy.failed.action': 'repair' } : {}
  )

func nationalCloud(o options) string => { AzureUSGovernment: 'usgov', AzureChinaCloud: 'china' }[?o.environment] ?? ''

func namesCloud(extra object) bool => contains(extra, 'azure.cloud') || contains(extra.?azure ?? {}, 'cloud')

func cloudSetting(o options, extra object) object =>
  empty(nationalCloud(o)) || namesCloud(extra) ? {} : { 'azure.cloud': nationalCloud(o) }

// Unlike union, toObject fails on a key that is given twice, so neither value wins in silence.
@export()
func renderSettings(o options, extra object) string =>
  string(toObject(concat(items(ownSettings(o)), items(cloudSetting(o, extra)), items(extra)), item => item.key, item => item.value))

// Without the extra settings, which may hold the webhook's URL.
@export()
func workerSettings(o options) string =>
  string(union(
    { 'azure.subscription': o.subscription, 'azure.resource_group': o.resourceGroup, 'service.dry_run': o.dryRun },
    secretSetting(o)
  ))

@export()
func secretActions(role string) array =>
  filter(loadJsonContent('../permissions.json', 'azure.agent'), action => role == 'manager' || contains(action, '/getSecret/'))

@export()
func backupActions() array => loadJsonContent('../permissions.json', 'azure.backup')

func chooseActions(o options, permissions object) array =>
  concat(
    permissions.read,
    o.repair ? permissions.repair : [],
    o.cascade || o.scale ? permissions.cascade : [],
    (o.cascade || o.scale) && o.flexible ? permissions.cascade_flexible : [],
    o.scale ? permissions.scale : []
  )

@export()
func roleActions(o options) array => chooseActions(o, loadJsonContent('../permissions.json', 'azure'))

@export()
func networkActions() array =>
  filter(loadJsonContent('../permissions.json', 'azure.read'), action => startsWith(action, 'Microsoft.Network/'))

@export()
func blocking(o options) string => o.blockMetadata && !o.dryRun ? 'on' : 'off'

@export()
func installScript() string => loadTextContent('../install/install.sh')

func fill(text string, marker string, value string) string => replace(text, '@${marker}@', base64(value))

@export()
func preamble(url string, sha256 string, clientId string, agent string, block string, settings string) string =>
  fill(
    fill(
      fill(
        fill(
          fill(fill(loadTextContent('../install/preamble.sh'), 'AGENT', agent), 'BLOCK_METADATA', block),
          'PACKAGE_URL',
          url
        ),
        'PACKAGE_SHA256',
        sha256
      ),
      'AZURE_CLIENT_ID',
      clientId
    ),
    'SETTINGS',
    settings
  )
