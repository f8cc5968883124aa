-- Stores messages and gives them to their subscriptions. Each array has a value for each message,
-- or is null if none has one. `p_matches` are the subscriptions whose filters accepted it, as an
-- array literal; those with no filter get every message.
--
-- `ids` is null if the topic is no longer at `p_version`. In it, a null marks a message whose
-- idempotency key was used before; `first_ids` and `first_fanouts` answer for those, in order.
create function thebus.append(
    p_topic int, p_version int, p_producers text[], p_payloads bytea[], p_sizes int[],
    p_headers bytea[], p_idempotency_keys text[], p_ordering_keys text[], p_traceparents text[],
    p_delays int[], p_matches text[],
    out ids bigint[], out first_ids bigint[], out first_fanouts int[], out woken text[]
) language plpgsql as $$
declare
    v_count int := cardinality(p_payloads);
    v_now timestamptz;
    v_published_at timestamptz;
    v_repeats int[] := '{}';
    v_unfiltered int[];
    v_new thebus.delivery[];
    v_matches text[];
    v_theirs thebus.delivery[];
    v_audience record;
begin
    -- Ids are taken and committed under this lock, so they become visible in rising order.
    perform from thebus.topics where id = p_topic and version = p_version for no key update;
    if not found then
        return;
    end if;
    v_now := thebus.now();
    select
        greatest(v_now, (
            select published_at from thebus.messages where topic_id = p_topic order by id desc limit 1
        )),
        array(select id from thebus.subscriptions where topic_id = p_topic and filter is null)
    into v_published_at, v_unfiltered;

    if p_idempotency_keys is not null then
        v_repeats := array(
            select n from (
                select key, n, row_number() over (partition by key collate "C" order by n) as use
                from unnest(p_idempotency_keys) with ordinality given (key, n) where key is not null
            ) k
            where use > 1
                or key in (select key from thebus.first_uses(p_topic, p_idempotency_keys))
            order by n
        );
    end if;
    ids := array(
        select case when n not in (select unnest(v_repeats)) then nextval('thebus.message_ids') end
        from generate_series(1, v_count) n
    );

    insert into thebus.messages (
        topic_id, id, published_at, size, producer, idempotency_key, ordering_key, traceparent,
        headers, routed_to, payload
    )
    select p_topic, id, v_published_at, size, producer, idempotency_key, ordering_key, traceparent,
        headers, v_unfiltered || matches::int[], payload
    from (
        select unnest(ids) as id, unnest(p_sizes) as size, unnest(p_producers) as producer,
            unnest(p_idempotency_keys) as idempotency_key, unnest(p_ordering_keys) as ordering_key,
            unnest(p_traceparents) as traceparent, unnest(p_headers) as headers,
            unnest(p_matches) as matches, unnest(p_payloads) as payload
    ) m
    where id is not null;

    if cardinality(v_repeats) > 0 then
        select array_agg(earlier.id order by n), array_agg(earlier.fanout order by n)
        into first_ids, first_fanouts
        from unnest(v_repeats) n, thebus.first_uses(p_topic, p_idempotency_keys[n:n]) earlier;
    end if;

    v_new := array(
        select (
            id, size, key, 0, coalesce(held_until, v_now), coalesce(held_until, v_now)
        )::thebus.delivery
        from (
            select unnest(ids) as id, unnest(p_sizes) as size, unnest(p_ordering_keys) as key,
                v_now + unnest(p_delays) * interval '1 second' as held_until
        ) d
        where id is not null
    );
    if p_matches is not null then
        v_matches := array(select matches from unnest(ids, p_matches) m (id, matches) where id is not null);
    end if;
    insert into thebus.topic_tallies (topic_id, messages, bytes)
    select p_topic, count(*), sum(size) from unnest(v_new) having count(*) > 0;

    -- Subscriptions with the same filter get the same messages, so their runs are cut once.
    woken := '{}';
    for v_audience in
        select array_agg(id) as ids, array_agg(queue) as queues, array_agg(name) as names,
            filter::text
        from thebus.subscriptions where topic_id = p_topic group by filter::text
    loop
        v_theirs := case when v_audience.filter is null then v_new else array(
            select d from (select unnest(v_new) as d, unnest(v_matches) as matches) m
            where v_audience.ids[1] = any(matches::int[])
        ) end;
        continue when cardinality(v_theirs) = 0;
        perform thebus.admit(v_audience.queues, v_theirs, v_now);
        insert into thebus.tallies (subscription_id, queue, admitted, pending, dead)
        select unnest(v_audience.ids), unnest(v_audience.queues),
            cardinality(v_theirs), cardinality(v_theirs), 0;
        woken := woken || v_audience.names;
    end loop;
end $$;

-- What was answered when each of these idempotency keys was first used.
create function thebus.first_uses(p_topic int, p_keys text[])
returns table (key text, id bigint, fanout int) language plpgsql as $$
begin
    return query
    select m.idempotency_key, m.id, cardinality(m.routed_to) from thebus.messages m
    where m.idempotency_key = any(p_keys) and m.topic_id = p_topic order by m.idempotency_key;
end $$;
