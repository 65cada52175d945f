// Alerts on Drumbeat's log lines. host.json keeps those lines out of sampling, and their level switched on.

param environmentName string
param location string
param tags object
param insightsId string
param alertEmail string
param backlogAlertMinutes int

var alerts = [
  {
    name: 'failed-jobs'
    description: 'A job has failed for good. See why with: drumbeat jobs failures'
    severity: 2
    query: 'traces | where message startswith_cs "Job failed:"'
    operator: 'GreaterThan'
    threshold: 0
  }
  {
    name: 'old-backlog'
    description: 'A due job has waited over ${backlogAlertMinutes} minutes for a worker. See where with: drumbeat status'
    severity: 2
    query: 'traces | where message startswith_cs "Tick done:" | where todouble(extract("longest_wait=([0-9.]+)", 1, message)) > ${backlogAlertMinutes * 60}'
    operator: 'GreaterThan'
    threshold: 0
  }
  {
    name: 'missing-tick'
    description: 'No tick has ended for 15 minutes, so schedules, retries and repairs have stopped. Run: drumbeat doctor'
    severity: 1
    query: 'traces | where message startswith_cs "Tick done:"'
    operator: 'LessThan'
    threshold: 1
  }
]

resource recipients 'Microsoft.Insights/actionGroups@2023-01-01' = {
  name: 'drumbeat-alerts'
  location: 'global'
  tags: tags
  properties: {
    groupShortName: 'drumbeat'
    enabled: true
    emailReceivers: empty(alertEmail) ? [] : [{ name: 'email', emailAddress: alertEmail, useCommonAlertSchema: true }]
  }
}

resource rules 'Microsoft.Insights/scheduledQueryRules@2022-06-15' = [
  for alert in alerts: {
    name: 'drumbeat-${alert.name}'
    location: location
    tags: tags
    kind: 'LogAlert'
    properties: {
      displayName: '${environmentName}: ${replace(alert.name, '-', ' ')}'
      description: alert.description
      severity: alert.severity
      enabled: true
      scopes: [insightsId]
      evaluationFrequency: 'PT5M'
      // Logs can take minutes to arrive. A shorter window would miss failures, and report ticks as missing.
      windowSize: 'PT15M'
      // One notice when it fires and one when it clears, not one every five minutes.
      autoMitigate: true
      // A workspace that was made a moment ago may have no tables yet.
      skipQueryValidation: true
      criteria: {
        allOf: [
          {
            query: alert.query
            timeAggregation: 'Count'
            operator: alert.operator
            threshold: alert.threshold
            failingPeriods: { numberOfEvaluationPeriods: 1, minFailingPeriodsToAlert: 1 }
          }
        ]
      }
      actions: { actionGroups: [recipients.id] }
    }
  }
]
