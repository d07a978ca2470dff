time_static:
  config: {rfc3339: "2030-01-01T00:00:00Z", triggers: {round: "1"}}
  edit: {rfc3339: "2031-01-01T00:00:00Z"}
  remove: {triggers: null}
time_offset:
  config: {base_rfc3339: "2030-01-01T00:00:00Z", offset_days: 1, offset_hours: 2, triggers: {round: "1"}}
  edit: {offset_days: 7}
  remove: {offset_hours: null}
  force: {triggers: {round: "2"}}
time_rotating:
  config: {rotation_years: 10, triggers: {round: "1", other: x}}
  edit: {rotation_years: 20}
  remove: {triggers: {round: "1"}}
time_sleep:
  config: {create_duration: 1ms, destroy_duration: 1ms, triggers: {round: "1"}}
  edit: {create_duration: 2ms}
  remove: {destroy_duration: null}
  force: {triggers: {round: "2"}}
