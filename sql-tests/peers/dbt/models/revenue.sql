{{ config(materialized='table') }}

select customer_id, name, count(*) as orders, sum(amount) as amount
from {{ ref('order_lines') }}
group by 1, 2
