route:
  receiver: on-call
  group_by: [alertname, metric]
  routes:
    - matchers: [tidegauge_incident != ""]
      group_by: [tidegauge_incident]

receivers:
  # Alerts show on Alertmanager's own page. Add your pager, chat or mail here.
  - name: on-call
