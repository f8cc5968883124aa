create function thebus.forget_access() returns boolean language plpgsql as $$
declare
    v_now timestamptz := thebus.now();
begin
    delete from thebus.tokens where expires_at < v_now - interval '30 days';
    -- No token lives longer than this.
    delete from thebus.revocations where revoked_at < v_now - interval '3651 days';
    delete from thebus.audit where id = any(array(
        select id from thebus.audit where at < v_now - interval '400 days' order by at limit 1000
    ));
    return found;
end $$;
