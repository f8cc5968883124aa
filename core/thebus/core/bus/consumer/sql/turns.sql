-- Renews a process's claims, and answers with the subscriptions that it should be running.
--
-- Each subscription belongs with the live process that hashes lowest for it, which spreads them
-- evenly and moves few when a process comes or goes. It moves only once the process that had it
-- no longer lists it in `p_running`, or has died.
create function thebus.take_turns(p_process bigint, p_seconds float8, p_running int[])
returns table (id int, name text, mode text, revision int) language plpgsql as $$
#variable_conflict use_column
declare
    -- Not thebus.now(): moving that on must not kill processes.
    v_now timestamptz := clock_timestamp();
    v_processes bigint[];
    v_mine int[];
begin
    insert into thebus.processes values (p_process, v_now + p_seconds * interval '1 second')
    on conflict (id) do update set alive_until = excluded.alive_until;
    delete from thebus.processes where id = any(array(
        select id from thebus.processes where alive_until < v_now for update skip locked
    ));

    v_processes := array(select id from thebus.processes);
    v_mine := array(
        select s.id from thebus.subscriptions s
        where s.mode <> 'pull' and p_process = (
            select process from unnest(v_processes) process
            order by hashint8extended(process, s.id) limit 1
        )
    );
    delete from thebus.turns
    where process_id = p_process and subscription_id not in (select unnest(v_mine || p_running));
    insert into thebus.turns
    select unnest(v_mine), p_process except select * from thebus.turns where process_id = p_process
    order by 1 on conflict do nothing;

    return query
    select s.id, s.name, s.mode, s.revision from thebus.subscriptions s
    where s.id = any(array(
        select subscription_id from thebus.turns where process_id = p_process
        intersect select unnest(v_mine)
    ));
end $$;
