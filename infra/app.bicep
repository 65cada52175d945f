// The Function App, on a Flex Consumption plan. main.bicep describes the parameters.

param suffix string
param location string
param tags object
param identityName string
param accountName string
param packagesContainer string
param insightsName string
param maximumInstances int
param instanceMemoryMB int
param alwaysReadyInstances int
param alwaysReadyGroups string
param httpConcurrency int
@secure()
param dashboardToken string
@secure()
param dashboardReadToken string
@secure()
param appSettings object

resource identity 'Microsoft.ManagedIdentity/userAssignedIdentities@2023-01-31' existing = {
  name: identityName
}

resource account 'Microsoft.Storage/storageAccounts@2023-05-01' existing = {
  name: accountName
}

resource insights 'Microsoft.Insights/components@2020-02-02' existing = {
  name: insightsName
}

// Endpoints, and not the account's name, so that this holds in a national cloud too.
var settings = {
  AzureWebJobsStorage__blobServiceUri: account.properties.primaryEndpoints.blob
  AzureWebJobsStorage__queueServiceUri: account.properties.primaryEndpoints.queue
  AzureWebJobsStorage__tableServiceUri: account.properties.primaryEndpoints.table
  AzureWebJobsStorage__credential: 'managedidentity'
  AzureWebJobsStorage__clientId: identity.properties.clientId
  AZURE_CLIENT_ID: identity.properties.clientId
  APPLICATIONINSIGHTS_CONNECTION_STRING: insights.properties.ConnectionString
  APPLICATIONINSIGHTS_AUTHENTICATION_STRING: 'ClientId=${identity.properties.clientId};Authorization=AAD'
  DRUMBEAT_DASHBOARD_TOKEN: dashboardToken
  DRUMBEAT_DASHBOARD_READ_TOKEN: dashboardReadToken
}

var warmGroups = alwaysReadyInstances == 0 ? [] : split(alwaysReadyGroups, ',')

resource plan 'Microsoft.Web/serverfarms@2023-12-01' = {
  name: 'plan-${suffix}'
  location: location
  tags: tags
  kind: 'functionapp'
  sku: { name: 'FC1', tier: 'FlexConsumption' }
  properties: { reserved: true }
}

resource site 'Microsoft.Web/sites@2023-12-01' = {
  name: 'func-${suffix}'
  location: location
  // The service of that name in azure.yaml is deployed here.
  tags: union(tags, { 'azd-service-name': 'jobs' })
  kind: 'functionapp,linux'
  identity: {
    type: 'UserAssigned'
    userAssignedIdentities: { '${identity.id}': {} }
  }
  properties: {
    serverFarmId: plan.id
    httpsOnly: true
    keyVaultReferenceIdentity: identity.id
    siteConfig: {
      minTlsVersion: '1.2'
      appSettings: map(items(union(settings, appSettings)), item => { name: item.key, value: string(item.value) })
    }
    functionAppConfig: {
      runtime: { name: 'python', version: '3.12' }
      deployment: {
        storage: {
          type: 'blobContainer'
          value: '${account.properties.primaryEndpoints.blob}${packagesContainer}'
          authentication: { type: 'UserAssignedIdentity', userAssignedIdentityResourceId: identity.id }
        }
      }
      scaleAndConcurrency: {
        maximumInstanceCount: maximumInstances
        instanceMemoryMB: instanceMemoryMB
        alwaysReady: [for name in warmGroups: { name: trim(name), instanceCount: alwaysReadyInstances }]
        triggers: { http: { perInstanceConcurrency: httpConcurrency } }
      }
    }
  }
}

output name string = site.name
output url string = 'https://${site.properties.defaultHostName}'
