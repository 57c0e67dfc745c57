snapshots:
  - name: cities_by_time
    relation: ref('customers')
    config: {unique_key: id, strategy: timestamp, updated_at: updated_at}
  - name: cities_by_value
    relation: ref('customers')
    config: {unique_key: id, strategy: check, check_cols: [city]}
