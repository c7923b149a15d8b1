// Fails a deployment that turns promote on with no scale set to promote from. The main template
// cannot demand one, since its list is empty while the switch is off.

@minLength(1)
#disable-next-line no-unused-params
param promoteFrom string[]
