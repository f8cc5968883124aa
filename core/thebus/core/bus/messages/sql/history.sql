-- The id that divides a topic's messages at a time: those below it were published earlier.
create function thebus.id_at(p_topic int, p_time timestamptz) returns bigint
language plpgsql stable as $$
declare
    v_low bigint := 0;
    v_high bigint;
    v_middle bigint;
begin
    v_high := coalesce((
        select id + 1 from thebus.messages where topic_id = p_topic order by id desc limit 1
    ), 0);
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

-- Those of some messages that still exist, with a lookup for each unbroken stretch of ids. Here and
-- elsewhere, `= any` on an index's second column will not do: PostgreSQL 15 may read all that the
-- first column matches.
create function thebus.stored(p_topic int, p_ids bigint[]) returns setof thebus.messages
language sql stable as $$
    select m.* from unnest((select range_agg(int8range(id, id + 1)) from unnest(p_ids) id)) stretch,
        lateral (
            select * from thebus.messages
            where topic_id = p_topic and id >= lower(stretch) and id < upper(stretch) offset 0
        ) m
$$;

create function thebus.read_messages(p_topic int, p_ids bigint[])
returns table (
    id bigint, producer text, published_at timestamptz, headers bytea, payload bytea,
    ordering_key text, traceparent text, idempotency_key text
) language sql stable as $$
    select id, producer, published_at, headers, payload, ordering_key, traceparent, idempotency_key
    from thebus.stored(p_topic, p_ids)
$$;

-- Where some messages lie, for a statement that changes them under the topic's lock.
create function thebus.places(p_topic int, p_ids bigint[]) returns tid[]
language plpgsql stable as $$
begin
    return array(
        select (select ctid from thebus.messages where topic_id = p_topic and id = wanted)
        from unnest(p_ids) wanted
    );
end $$;
