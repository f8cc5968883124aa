-- Held by everything that creates or changes notifications or recipients, and taken first. Final
-- outcomes would queue for the lock of their one topic anyway, and batching makes it cheap.
create function thebus.lock_notifications() returns void
language sql as $$ select pg_advisory_xact_lock(hashtext('thebus.notifications')) $$;

-- Apart, since a subquery would keep `address` from being inlined.
create function thebus.has_devices(p_id uuid) returns boolean language plpgsql stable as $$
begin
    return exists (select from thebus.devices where recipient_id = p_id);
end $$;

-- Where a channel reaches a person now, if anywhere.
create function thebus.address(r thebus.recipients, p_channel text) returns text
language sql stable as $$
    select case p_channel
        when 'Email' then case when r.email <> all(r.gone) then r.email end
        when 'Sms' then case when r.phone <> all(r.gone) then r.phone end
        when 'Telegram' then case when r.telegram_chat_id <> all(r.gone) then r.telegram_chat_id end
        when 'Push' then case when thebus.has_devices(r.id) then 'devices' end
    end
$$;

-- A person as Python reads them, or null for a stranger.
create function thebus.recipient(p_id uuid) returns json language plpgsql stable as $$
begin
    return (
        select json_build_object(
            'id', id, 'status', status, 'name', name, 'tenant_id', tenant_id, 'locale', locale,
            'time_zone', time_zone, 'gone', gone, 'settings_json', settings::text,
            'addresses', json_build_object(
                'Email', thebus.address(r, 'Email'), 'Sms', thebus.address(r, 'Sms'),
                'Telegram', thebus.address(r, 'Telegram'), 'Push', thebus.address(r, 'Push')
            )
        )
        from thebus.recipients r where id = p_id
    );
end $$;

-- Locks a person's row for a change, making it first if need be.
create function thebus.recipient_to_change(p_id uuid) returns thebus.recipients
language plpgsql as $$
begin
    perform thebus.lock_notifications();
    insert into thebus.recipients (id) values (p_id) on conflict do nothing;
    return (select r from thebus.recipients r where id = p_id);
end $$;

-- Sets the given fields, but none that a newer version has set. With no version it sets them all,
-- and gives addresses that were gone another chance. False if the person has been erased.
create function thebus.save_contact(p_id uuid, p_version bigint, p_fields jsonb) returns boolean
language plpgsql as $$
declare
    r thebus.recipients := thebus.recipient_to_change(p_id);
    v_newer jsonb;
    v_versions jsonb;
begin
    if r.status = 'Deleted' then
        return false;
    end if;
    select jsonb_object_agg(key, value), jsonb_strip_nulls(jsonb_object_agg(key, p_version))
    into v_newer, v_versions
    from jsonb_each(p_fields) where coalesce(p_version > (r.versions -> key)::bigint, true);

    r := jsonb_populate_record(r, coalesce(v_newer, '{}'));
    update thebus.recipients
    set status = r.status, name = r.name, tenant_id = r.tenant_id, locale = r.locale,
        time_zone = r.time_zone, email = r.email, phone = r.phone,
        telegram_chat_id = r.telegram_chat_id, versions = versions || coalesce(v_versions, '{}'),
        gone = array(
            select address from unnest(gone) address where p_version is not null
                or address not in (select value from jsonb_each_text(p_fields) where value is not null)
        )
    where id = p_id;
    return true;
end $$;

-- False if the person has been erased.
create function thebus.save_settings(p_id uuid, p_settings jsonb) returns boolean
language plpgsql as $$
begin
    perform thebus.recipient_to_change(p_id);
    update thebus.recipients set settings = p_settings where id = p_id and status <> 'Deleted';
    return found;
end $$;

create function thebus.unsubscribe(p_id uuid, p_kind text) returns void language plpgsql as $$
declare
    v_settings jsonb := coalesce((thebus.recipient_to_change(p_id)).settings, '{"kinds": {}}');
begin
    perform thebus.save_settings(p_id, jsonb_set(
        v_settings, array['kinds', p_kind],
        coalesce(v_settings -> 'kinds' -> p_kind, '{}') || '{"Email": false}'
    ));
end $$;

-- Keeps the person's latest 20. False if they have been erased.
create function thebus.add_device(p_recipient uuid, p_id uuid, p_target json) returns boolean
language plpgsql as $$
begin
    if (thebus.recipient_to_change(p_recipient)).status = 'Deleted' then
        return false;
    end if;
    insert into thebus.devices (recipient_id, id, target, created_at)
    values (p_recipient, p_id, p_target, thebus.now())
    on conflict (recipient_id, id) do update set target = p_target, created_at = excluded.created_at;
    delete from thebus.devices where recipient_id = p_recipient and id in (
        select id from thebus.devices where recipient_id = p_recipient order by created_at desc offset 20
    );
    return true;
end $$;

-- Stops using an address that its provider says does not exist. The last ten are remembered.
create function thebus.drop_address(p_id uuid, p_address text) returns void language plpgsql as $$
begin
    perform thebus.lock_notifications();
    update thebus.recipients set gone = p_address || (array_remove(gone, p_address))[:9]
    where id = p_id and status <> 'Deleted';
end $$;
