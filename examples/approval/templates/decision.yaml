name: decision
template: |
  The manager was asked: {{ question }}
  The manager answered: {{ response }}
