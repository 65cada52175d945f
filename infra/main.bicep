// One environment of a Drumbeat app, in a resource group of its own.
targetScope = 'subscription'

@description('Names the resource group, rg-NAME. Each environment has its own app and storage account.')
@minLength(1)
@maxLength(64)
param environmentName string

@description('A region that offers Flex Consumption: az functionapp list-flexconsumption-locations')
@minLength(1)
param location string

@description('The copies of your jobs. ZRS outlives the loss of a datacentre, and needs a region with availability zones.')
@allowed(['Standard_LRS', 'Standard_ZRS', 'Standard_GRS', 'Standard_GZRS'])
param storageSku string = 'Standard_LRS'

@description('The most instances of each function. Each queue and priority is a function, and scales alone.')
@minValue(1)
@maxValue(1000)
param maximumInstances int = 100

@description('The memory of an instance. 512 comes with a quarter of a core, 2048 with one, 4096 with two.')
@allowed([512, 2048, 4096])
param instanceMemoryMB int = 2048

@description('Instances kept warm, and billed while idle, for each of alwaysReadyGroups.')
@minValue(0)
param alwaysReadyInstances int = 0

@description('What to keep warm, separated by commas: http for the dashboard, function:NAME for a queue or the timer.')
@minLength(1)
param alwaysReadyGroups string = 'http'

@description('HTTP requests that an instance serves at once. At 1, the default for Python, each starts an instance.')
@minValue(1)
@maxValue(1000)
param httpConcurrency int = 16

@description('Signs in to the dashboard with the right to act. With no token, the dashboard refuses everyone.')
@secure()
param dashboardToken string = ''

@description('Signs in to the dashboard without the right to act.')
@secure()
param dashboardReadToken string = ''

@description('Your own app settings. A deployment removes any setting that the template does not give.')
@secure()
param appSettings object = {}

@description('The object id of a user, group or service principal that may run drumbeat commands on this environment.')
param operatorId string = ''

@description('Where alerts are mailed. With no address they show only in the portal.')
param alertEmail string = ''

@description('How long a due job may wait for a worker before the backlog alert fires.')
@minValue(1)
param backlogAlertMinutes int = 15

@description('Accept telemetry on its connection string alone, for an exporter that cannot use the managed identity.')
param allowTelemetryKey bool = false

var suffix = uniqueString(subscription().id, environmentName, location)
var tags = { 'azd-env-name': environmentName }

resource group 'Microsoft.Resources/resourceGroups@2024-03-01' = {
  name: 'rg-${environmentName}'
  location: location
  tags: tags
}

module storage 'storage.bicep' = {
  scope: group
  name: 'storage'
  params: { suffix: suffix, location: location, tags: tags, sku: storageSku }
}

module monitoring 'monitoring.bicep' = {
  scope: group
  name: 'monitoring'
  params: { suffix: suffix, location: location, tags: tags, allowTelemetryKey: allowTelemetryKey }
}

module access 'access.bicep' = {
  scope: group
  name: 'access'
  params: {
    suffix: suffix
    location: location
    tags: tags
    accountName: storage.outputs.accountName
    insightsName: monitoring.outputs.insightsName
    operatorId: operatorId
  }
}

module app 'app.bicep' = {
  scope: group
  name: 'app'
  params: {
    suffix: suffix
    location: location
    tags: tags
    identityName: access.outputs.identityName
    accountName: storage.outputs.accountName
    packagesContainer: storage.outputs.packagesContainer
    insightsName: monitoring.outputs.insightsName
    maximumInstances: maximumInstances
    instanceMemoryMB: instanceMemoryMB
    alwaysReadyInstances: alwaysReadyInstances
    alwaysReadyGroups: alwaysReadyGroups
    httpConcurrency: httpConcurrency
    dashboardToken: dashboardToken
    dashboardReadToken: dashboardReadToken
    appSettings: appSettings
  }
}

module alerts 'alerts.bicep' = {
  scope: group
  name: 'alerts'
  params: {
    environmentName: environmentName
    location: location
    tags: tags
    insightsId: monitoring.outputs.insightsId
    alertEmail: alertEmail
    backlogAlertMinutes: backlogAlertMinutes
  }
}

output AZURE_RESOURCE_GROUP string = group.name
output FUNCTION_APP_NAME string = app.outputs.name
output FUNCTION_APP_URL string = app.outputs.url
output STORAGE_ACCOUNT_NAME string = storage.outputs.accountName
