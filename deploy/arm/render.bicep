// What the template computes, as functions, so that it can be evaluated without Azure.

@export()
type options = {
  name: string
  subscription: string
  resourceGroup: string
  scaleSets: string[]
  dryRun: bool
  drain: bool
  agent: bool
  joinSecret: string
  promote: bool
  promoteFrom: string[]
  managerCount: int
  repair: bool
  cascade: bool
  flexible: bool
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
    o.repair ? { 'policy.failed.action': 'repair' } : {}
  )

// Unlike union, toObject fails on a key that is given twice, so neither value wins in silence.
@export()
func renderSettings(o options, extra object) string =>
  string(toObject(concat(items(ownSettings(o)), items(extra)), item => item.key, item => item.value))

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

func chooseActions(o options, permissions object) array =>
  concat(
    permissions.read,
    o.promote ? permissions.promote : [],
    o.promote && o.flexible ? permissions.promote_flexible : [],
    o.repair ? permissions.repair : [],
    o.cascade ? permissions.cascade : [],
    o.cascade && o.flexible ? permissions.cascade_flexible : []
  )

@export()
func roleActions(o options) array => chooseActions(o, loadJsonContent('../permissions.json', 'azure'))

@export()
func installScript() string => loadTextContent('../install/install.sh')

func fill(text string, marker string, value string) string => replace(text, '@${marker}@', base64(value))

@export()
func preamble(url string, sha256 string, clientId string, agent string, settings string) string =>
  fill(
    fill(
      fill(
        fill(fill(loadTextContent('../install/preamble.sh'), 'AGENT', agent), 'PACKAGE_URL', url),
        'PACKAGE_SHA256',
        sha256
      ),
      'AZURE_CLIENT_ID',
      clientId
    ),
    'SETTINGS',
    settings
  )
