CREATE TABLE orders (
  id       bigint PRIMARY KEY,
  customer text NOT NULL,
  total    numeric NOT NULL
);

CREATE TABLE outbox (
  id      bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
  payload json NOT NULL
);
