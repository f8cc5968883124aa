-- All that a batch of requests needs to know before rendering, in one round trip.
create function thebus.enqueue_context(
    p_services text[], p_keys uuid[], p_kinds text[], p_recipients uuid[]
) returns json language plpgsql as $$
begin
    return json_build_object(
        'now', thebus.now(),
        'earlier', thebus.enqueue_results(p_services, p_keys),
        'kind_versions', array(
            select (select version from thebus.kinds where key = wanted) from unnest(p_kinds) wanted
        ),
        'recipients', array(select thebus.recipient(person) from unnest(p_recipients) person)
    );
end $$;

-- For each service and key, the counts that it was answered with, or null.
create function thebus.enqueue_results(p_services text[], p_keys uuid[]) returns json
language plpgsql as $$
begin
    return to_json(array(
        select (
            select json_build_array(enqueued, skipped) from thebus.enqueues
            where source_message_id = key and service = caller
        )
        from unnest(p_services, p_keys) given (caller, key)
    ));
end $$;

-- Stores a batch of requests, each whole, unless its service has used its key before: the result,
-- the notifications and skips, the audit entry and, last, the messages. `p_finished` are the
-- notifications that need no dispatch: in-app ones, and those whose template failed.
create function thebus.enqueue(
    p_version int, p_enqueues json, p_notifications json, p_skips json, p_finished thebus.change[],
    out results json, out woken text[]
) language plpgsql as $$
declare
    v_given thebus.enqueues[] := array(
        select e from json_populate_recordset(null::thebus.enqueues, p_enqueues) e
    );
    v_repeats uuid[];
    v_to_queue uuid[];
    v_parked uuid[];
begin
    perform thebus.lock_notifications();
    with fresh as (
        insert into thebus.enqueues select * from unnest(v_given) on conflict do nothing returning *
    ), audited as (
        insert into thebus.audit (at, actor, action, subject, details)
        select created_at, service, 'notifications.enqueue', source_message_id,
            json_build_object('kind', kind)
        from fresh
    )
    select array(select id from unnest(v_given) except select id from fresh) into v_repeats;

    insert into thebus.skips
    select * from json_populate_recordset(null::thebus.skips, p_skips)
    where enqueue_id <> all(v_repeats);

    -- Since they were rendered, a recipient may have been erased, or another service may have sent
    -- the same thing. Those become skips.
    with given as materialized (
        select n, id, enqueue_id, recipient_id, channel,
            (select status from thebus.recipients where id = n.recipient_id) = 'Deleted' as erased
        from json_populate_recordset(null::thebus.notifications, p_notifications) n
        where enqueue_id <> all(v_repeats)
    ), made as (
        insert into thebus.notifications select (n).* from given where erased is not true
        on conflict do nothing returning id, recipient_id, waiting
    ), skipped as (
        insert into thebus.skips
        select enqueue_id, recipient_id, channel, case
            when erased then 'the recipient has been erased' else 'it was already enqueued'
        end
        from given where id not in (select id from made) returning enqueue_id
    ), recounted as (
        update thebus.enqueues e
        set enqueued = enqueued - late.count, skipped = skipped + late.count
        from (select enqueue_id, count(*) from skipped group by enqueue_id) late
        where e.ctid = (select ctid from thebus.enqueues where id = late.enqueue_id)
    )
    select array_agg(id)
            filter (where waiting is null and id not in (select id from unnest(p_finished))),
        array_agg(recipient_id) filter (where waiting = 'address')
    into v_to_queue, v_parked from made;

    update thebus.enqueues set erasing = true where id = any(array(
        select given.id from unnest(v_given) given where exists (
            select from thebus.skips where enqueue_id = given.id
                and (select status from thebus.recipients where id = recipient_id) = 'Deleted'
            offset 0
        )
    ));

    woken := (thebus.change_notifications(p_version, p_finished)).woken;
    if v_to_queue is not null then
        woken := woken || thebus.queue_notifications(v_to_queue);
    end if;
    if v_parked is not null then
        woken := woken || thebus.wake_addressed(v_parked);
    end if;
    select thebus.enqueue_results(array_agg(service), array_agg(source_message_id))
    into results from unnest(v_given);
end $$;
