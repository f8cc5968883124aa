-- The topics, subscriptions and channels that every bus has.

insert into thebus.channels (name)
select unnest('{InApp,Email,Sms,Push,Telegram}'::text[]) on conflict do nothing;

do $$
declare
    -- Critical has a queue of its own on each channel, so it never waits behind the rest.
    v_queues text[] := array(
        select 'thebus.dispatch.' || name || lane
        from thebus.channels, unnest('{"",.critical}'::text[]) lane where name <> 'InApp'
    );
begin
    insert into thebus.topics (
        name, retention_days, version, created_at, retention_cursor, retention_began_at
    )
    select name, case name when 'pin.notifications.dispatched.v1' then 30 else 1 end, 0, now(), 0, now()
    from unnest('{pin.identity.users.v1,pin.notifications.dispatched.v1}' || v_queues) name
    on conflict do nothing;

    -- A notification is retried until it expires, so its message never runs out of attempts.
    insert into thebus.subscriptions (
        name, topic_id, mode, max_concurrency, queue, since_id, max_attempts, lease_seconds, retry,
        paused, push_timeout_seconds, created_at
    )
    select own.name, topics.id, mode, slots, nextval('thebus.queue_numbers'), 0, 1000000, 60,
        '{"min_seconds": 5, "max_seconds": 600}', false, 10, now()
    from (
        select queue, queue, 'dispatch', 8 from unnest(v_queues) queue
        union all
        select 'thebus.contacts', 'pin.identity.users.v1', 'contacts', 200
    ) own (name, topic, mode, slots)
    join thebus.topics on topics.name = own.topic
    on conflict do nothing;
end $$;
