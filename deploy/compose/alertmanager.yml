route:
  receiver: on-call
  group_by: [alertname, metric]

receivers:
  # Alerts show on Alertmanager's own page. Add your pager, chat or mail here.
  - name: on-call
