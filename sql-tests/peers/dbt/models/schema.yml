models:
  - name: order_lines
    description: Each order with its customer.
    columns:
      - name: id
        data_tests: [unique, not_null]
      - name: customer_id
        data_tests:
          - relationships:
              arguments: {to: ref('customers'), field: id}
  - name: revenue
    description: What each customer has spent.
    columns:
      - name: name
        description: The customer's name.
        data_tests:
          - accepted_values:
              arguments: {values: [Ada, Søren]}
