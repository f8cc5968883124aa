-- The id that divides a topic's messages at a time: those below it were published earlier.
create function thebus.id_at(p_topic int, p_time timestamptz) returns bigint
language plpgsql stable as $$
declare
    v_low bigint := 0;
    v_high bigint;
    v_middle bigint;
begin
    select coalesce(max(id) + 1, 0) into v_high from thebus.messages where topic_id = p_topic;
    while v_low < v_high loop
        v_middle := (v_low + v_high) / 2;
        if (
            select published_at < p_time from thebus.messages
            where topic_id = p_topic and id >= v_middle order by id limit 1
        ) then
            v_low := v_middle + 1;
        else
            v_high := v_middle;
        end if;
    end loop;
    return v_low;
end $$;

-- Those of the messages that still exist, by rising id.
create function thebus.read_messages(p_topic int, p_ids bigint[])
returns table (
    id bigint, producer text, published_at timestamptz, headers bytea, payload bytea,
    ordering_key text, traceparent text, idempotency_key text
) language plpgsql stable as $$
begin
    return query
    select m.id, m.producer, m.published_at, m.headers, m.payload,
        m.ordering_key, m.traceparent, m.idempotency_key
    from thebus.messages m where m.topic_id = p_topic and m.id = any(p_ids) order by m.id;
end $$;
