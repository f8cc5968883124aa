-- The only clock. Nodes' own clocks never matter, and tests redefine it.
create function thebus.now() returns timestamptz
language sql as $$ select clock_timestamp() $$;
