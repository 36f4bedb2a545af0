-- Fills, indexes, queries and thins a table in memory.
CREATE TABLE orders (id INTEGER PRIMARY KEY, customer TEXT, amount INTEGER, note TEXT);
WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < 50000)
INSERT INTO orders
SELECT n, 'customer-' || (n * 7919 % 20011), n * 31 % 1000, printf('%.*c', 20 + n % 200, 'x') FROM numbers;
CREATE INDEX by_customer ON orders (customer, amount);
SELECT count(*), sum(length(notes))
FROM (SELECT group_concat(upper(note)) AS notes FROM orders GROUP BY customer);
UPDATE orders SET note = replace(note, 'xx', 'xyz') WHERE amount % 3 = 0;
SELECT sum(length(json_object('id', id, 'customer', customer, 'note', note))) FROM orders;
DELETE FROM orders WHERE amount % 2 = 0;
SELECT customer, sum(amount) AS total FROM orders GROUP BY customer ORDER BY total DESC, customer LIMIT 3;
