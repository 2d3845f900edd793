# A hysteroscopic myomectomy, as `orray simulate hysteroscopy` plays it. Durations are rough beliefs.
strength: 5
activities:
  - name: diagnosis
    start: 1
    next: [position hysteroscope]
    seconds: 30
  - name: position hysteroscope
    next: [cutting, coagulation]
    seconds: 6
  - name: cutting
    next: [position hysteroscope, coagulation, clear view, handle chips]
    seconds: 4
  - name: coagulation
    next: [position hysteroscope, clear view, handle chips]
    seconds: 4
  - name: clear view
    next: [position hysteroscope, coagulation, handle chips]
    seconds: 6
  - name: handle chips
    next: []
    end: true
    seconds: 25
