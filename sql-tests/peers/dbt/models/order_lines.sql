{{ config(materialized='view') }}

select o.id, o.ordered_on, o.amount, c.id as customer_id, c.name
from {{ ref('orders') }} o
join {{ ref('customers') }} c on c.id = o.customer_id
