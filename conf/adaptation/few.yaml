name: few
uses_shots: true
