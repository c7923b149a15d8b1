// Fails a deployment to a scale set of managers whose upgrade policy is not Manual. An extension changes the set's model.
// Under any other policy Azure applies that by itself, and may take every manager down at once.

#disable-next-line no-unused-params
param upgradePolicyOfTheManagers 'Manual'
