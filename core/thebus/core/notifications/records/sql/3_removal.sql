-- Leaves only ids and outcomes, which keep a repeated request from notifying the person again.
create function thebus.erase_recipient(p_id uuid) returns void language plpgsql as $$
declare
    v_enqueues uuid[];
begin
    perform thebus.lock_notifications();
    delete from thebus.recipients where id = p_id;
    insert into thebus.recipients (id, status) values (p_id, 'Deleted');
    delete from thebus.devices where recipient_id = p_id;

    with blanked as (
        update thebus.notifications
        set address = null, subject = null, body = null, html = null, url = null, tenant_id = null,
            attempts = null, read_at = coalesce(read_at, created_at), archived_at = created_at
        where recipient_id = p_id returning enqueue_id
    )
    select array_agg(enqueue_id) into v_enqueues from blanked;

    update thebus.enqueues set erasing = true
    where id = any(v_enqueues || array(select enqueue_id from thebus.skips where recipient_id = p_id));
end $$;

-- A payload that an erased person shared stays only while a notification may be rendered from it.
create function thebus.erase_payloads() returns void language plpgsql as $$
begin
    if exists (select from thebus.enqueues where erasing) then
        perform thebus.lock_notifications();
        update thebus.enqueues e set payload = null, erasing = null
        where erasing and not exists (
            select from thebus.notifications n
            where n.source_message_id = e.source_message_id and n.fact_id is null offset 0
        );
    end if;
end $$;

-- Removes a batch of old requests with their notifications, unless one is still pending.
create function thebus.forget_notifications(p_days int) returns boolean language plpgsql as $$
declare
    v_cutoff timestamptz := thebus.now() - p_days * interval '24 hours';
    v_rows int := 0;
    e record;
begin
    for e in
        select id, source_message_id, enqueued + skipped as size from thebus.enqueues old
        where created_at < v_cutoff and not exists (
            select from thebus.notifications n
            where n.source_message_id = old.source_message_id and n.fact_id is null offset 0
        )
        order by created_at limit 1000
    loop
        perform thebus.lock_notifications();
        delete from thebus.notifications
        where source_message_id = e.source_message_id and enqueue_id = e.id;
        delete from thebus.skips where enqueue_id = e.id;
        delete from thebus.enqueues where id = e.id;
        v_rows := v_rows + e.size;
        exit when v_rows > 1000;
    end loop;
    return v_rows > 0;
end $$;
