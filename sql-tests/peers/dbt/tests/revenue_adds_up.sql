select 1 as mismatch
where (select sum(amount) from {{ ref('revenue') }}) <> (select sum(amount) from {{ ref('orders') }})
