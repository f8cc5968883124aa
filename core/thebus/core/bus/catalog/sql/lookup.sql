-- Locks are taken in one order: topic, subscription, leases by rising id, runs.

create function thebus.subscription(p_name text) returns thebus.subscriptions
language plpgsql as $$
declare
    s thebus.subscriptions;
begin
    select * into s from thebus.subscriptions where name = p_name;
    if not found then
        raise sqlstate 'TB404' using message = format('there is no subscription %L', p_name);
    end if;
    return s;
end $$;

-- Held by whatever changes the subscription's chains, adds dead letters or retires its queue.
create function thebus.lock_subscription(p_name text) returns thebus.subscriptions
language plpgsql as $$
begin
    perform from thebus.subscriptions where name = p_name for no key update;
    return thebus.subscription(p_name);
end $$;

create function thebus.lock_with_topic(p_name text) returns thebus.subscriptions
language plpgsql as $$
declare
    s thebus.subscriptions := thebus.subscription(p_name);
begin
    perform from thebus.topics where id = s.topic_id for no key update;
    select * into s from thebus.subscriptions where id = s.id for no key update;
    if not found then
        raise sqlstate 'TB404' using message = format('there is no subscription %L', p_name);
    end if;
    return s;
end $$;
