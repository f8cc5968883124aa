-- Adds failed attempts, given as a JSON array, and keeps the subscription's latest 1,000.
create function thebus.record_push_failures(p_subscription int, p_failures json) returns void
language plpgsql as $$
begin
    insert into thebus.push_failures (
        subscription_id, at, message_id, attempt, status, duration_ms, response, error
    )
    select p_subscription, thebus.now(), message_id, attempt, status, duration_ms, response, error
    from json_populate_recordset(null::thebus.push_failures, p_failures);

    delete from thebus.push_failures where subscription_id = p_subscription and id <= (
        select id from thebus.push_failures where subscription_id = p_subscription
        order by id desc offset 1000 limit 1
    );
end $$;

create function thebus.forget_push_failures() returns void language plpgsql as $$
declare
    v_now timestamptz := thebus.now();
begin
    delete from thebus.push_failures
    where at < v_now - interval '30 days'
        or subscription_id not in (select id from thebus.subscriptions);
end $$;
