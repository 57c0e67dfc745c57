{{ config(materialized='incremental') }}

select id, amount from {{ ref('order_lines') }}
{% if is_incremental() %} where id > (select max(id) from {{ this }}) {% endif %}
